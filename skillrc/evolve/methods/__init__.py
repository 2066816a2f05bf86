"""The methods of evolution, a file each."""
