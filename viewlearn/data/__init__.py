"""Files to arrays: tables, folders, images, splits and the decoded store."""

from viewlearn.data.cache import cache_folder, mark_used, trim_cache
from viewlearn.data.dataset import Dataset, Target
from viewlearn.data.loading import Findings, check_dataset, load_dataset
from viewlearn.data.memory import GROUP_COLUMN, to_files
from viewlearn.data.preprocessing import Preprocessing
from viewlearn.data.preview import write_preview
from viewlearn.data.records import label_names
from viewlearn.data.sources import Images
from viewlearn.data.split_table import write_splits
from viewlearn.data.stream import ImageBatch, read_images
from viewlearn.data.tables import write_table

__all__ = [
    "GROUP_COLUMN",
    "Dataset",
    "Findings",
    "ImageBatch",
    "Images",
    "Preprocessing",
    "Target",
    "cache_folder",
    "check_dataset",
    "label_names",
    "load_dataset",
    "mark_used",
    "read_images",
    "to_files",
    "trim_cache",
    "write_preview",
    "write_splits",
    "write_table",
]
