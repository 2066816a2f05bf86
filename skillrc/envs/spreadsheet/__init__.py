"""SpreadsheetBench (Ma et al., 2024): Python that edits a workbook, run in a sandbox."""
