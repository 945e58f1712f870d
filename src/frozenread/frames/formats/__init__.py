"""Image file formats. `loader` opens fields as frames, `slides.reader` opens slides, and `writer` saves frames.

To add a field format, write a function that lists a file's `ImageEntry` objects and dispatch to it in
`loader._list_images`. To add a slide format, return a `SlideContent` from `slides.reader._open_content`.
"""

import logging

# Otherwise the decoders' warnings about a bad file would appear on standard error next to our own error message.
for _decoder in ("czifile", "imagecodecs", "tifffile"):
    logging.getLogger(_decoder).addHandler(logging.NullHandler())
