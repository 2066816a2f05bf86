"""Has LibreOffice recalculate 0.xlsx, 1.xlsx and so on, and reads the areas in areas.json."""

import importlib
import json
import os
import subprocess
import zipfile
from pathlib import Path
from typing import Any

_MOST_UNPACKED = 500_000_000
_SETTINGS = (
    # Always, so that a stale or invented cached value counts for nothing.
    ("Office.Calc/Formula/Load", "OOXMLRecalcMode", "0"),
    ("Office.Calc/Content/Update", "Link", "1"),  # never
    ("Office.Calc/Formula/Calculation", "UseThreadedCalculationForFormulaGroups", "false"),
    ("Office.Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Office.Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    ("Office.Common/Misc", "UseOpenCL", "false"),
    # These spare the chores of a first start, which take most of the time.
    ("Setup/Product", "ooSetupLastVersion", "99.9"),
    ("Setup/Office", "ooSetupInstCompleted", "true"),
)


def main() -> None:
    areas = json.loads(Path("areas.json").read_text())
    names = [f"{number}.xlsx" for number in range(len(areas))]
    faults = {name: _fault(name) for name in names}
    office = [os.environ["SOFFICE"], f"-env:UserInstallation={_profile().as_uri()}", "--headless"]
    if sound := [name for name in names if not faults[name]]:
        convert = ["--norestore", "--convert-to", "xlsx:Calc MS Excel 2007 XML", "--outdir", "out"]
        subprocess.run([*office, *convert, *sound], check=False)
    books = [faults[name] or _read(name, own) for name, own in zip(names, areas, strict=True)]
    Path("values.json").write_text(json.dumps(books))


def _fault(name: str) -> str | None:
    try:
        with zipfile.ZipFile(name) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if not any(member.startswith("xl/") for member in archive.namelist()):
                raise zipfile.BadZipFile
    except Exception:
        return "is not an .xlsx workbook"
    return f"unpacks to over {_MOST_UNPACKED // 10**6} MB" if size > _MOST_UNPACKED else None


def _profile() -> Path:
    items = "".join(
        f'<item oor:path="/org.openoffice.{path}"><prop oor:name="{name}" oor:op="fuse">'
        f"<value>{value}</value></prop></item>"
        for path, name, value in _SETTINGS
    )
    user = Path("profile/user").absolute()
    user.mkdir(parents=True)
    (user / "registrymodifications.xcu").write_text(
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>'
    )
    return user.parent


def _read(name: str, areas: Any) -> Any:
    """None if LibreOffice left nothing to read."""
    cells = importlib.import_module("cells")
    try:
        with Path("out", name).open("rb") as file:
            return cells.read_areas(cells.open_workbook(file, data_only=True), areas)
    except Exception as error:
        print(f"{name}: {error!r}")
        return None


if __name__ == "__main__":
    main()
