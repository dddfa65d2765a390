"""Write the wearer set's validation photos as a caption file, with each name of the subject as a caption.

python recipes/wearer/validation.py WEARER/val.jsonl PHOTOS/val.csv
"""

import csv
import sys
from pathlib import Path

from edgecap.data.json_lines import read_json_lines
from edgecap.evaluation.wearer import WearerPhoto

if __name__ == "__main__":
    with Path(sys.argv[2]).open("w", newline="") as file:
        rows = [
            (photo.image, name) for photo in read_json_lines(Path(sys.argv[1]), WearerPhoto) for name in photo.names
        ]
        csv.writer(file).writerows([("image", "caption"), *rows])
