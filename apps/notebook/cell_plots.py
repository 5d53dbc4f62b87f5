"""A matplotlib backend that prints each figure as an inline image, which `cordon mcp` passes on.

The sequence is iTerm2's, so some terminals show it too. cells.py calls show() after each cell.
"""

import base64
import io
import sys
import traceback

from matplotlib._pylab_helpers import Gcf
from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg


def show(block: bool | None = None) -> None:
    for manager in Gcf.get_all_fig_managers():
        image = io.BytesIO()
        try:
            manager.canvas.figure.savefig(image, format="png", bbox_inches="tight")
        except Exception as error:  # such as a bad formula, which only drawing finds
            sys.stderr.writelines(traceback.format_exception_only(type(error), error))
        else:
            print(f"\x1b]1337;File=inline=1:{base64.b64encode(image.getvalue()).decode()}\a")
    Gcf.destroy_all()
