"""Usage: zip.py ARCHIVE ROOT FILE...

Makes a zip file for Python to import from. It holds no times, so each build gives the same bytes.
"""

import sys
import zipfile
from pathlib import Path

if __name__ == "__main__":
    archive, root, *files = map(Path, sys.argv[1:])
    with zipfile.ZipFile(archive, "w") as out:
        for file in files:
            out.writestr(zipfile.ZipInfo(str(file.relative_to(root))), file.read_bytes())
