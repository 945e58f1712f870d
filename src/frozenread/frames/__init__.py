"""Images and their pixel size: in-memory frames, the `ImageSource` interface, geometry and file formats."""
