"""Networks, their training and their export; the only importer of Keras."""

import os

# Unless this is set before it is imported, huggingface_hub sends details of the computer with each request.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
