name: frozenread
display_name: FrozenRead
contributions:
  commands:
    - id: frozenread.second_reader
      title: Second reader
      python_name: frozenread.ui.plugin.dock:SecondReader
    - id: frozenread.read
      title: Open frames with their pixel size
      python_name: frozenread.ui.plugin.io:get_reader
    - id: frozenread.open_files
      title: Open with FrozenRead…
      python_name: frozenread.ui.plugin.open_command:show_open_dialog
    - id: frozenread.write_labels
      title: Save labels as a mask or GeoJSON
      python_name: frozenread.ui.plugin.io:write_layer
    - id: frozenread.practice
      title: Practice frame
      python_name: frozenread.ui.plugin.io:make_practice_layers
  widgets:
    - command: frozenread.second_reader
      display_name: Second reader
  readers:
    - command: frozenread.read
      accepts_directories: false
      # napari refuses to choose between two readers, so the formats that its own reader opens go through the
      # frozenread.open_files command instead. Slides and CoCaHis are the exceptions.
      filename_patterns: ["*.svs", "*.mrxs", "*.hdf5", "*.h5", "*.heic", "*.heif", "*.hif", "*.dib"]
  writers:
    - command: frozenread.write_labels
      display_name: Cancer labels
      # npe2 prefers the writer with the fewest layer types, and breaks ties by discovery order. The optional second
      # type keeps napari's own labels writer the default.
      layer_types: ["labels", "tracks?"]
      filename_extensions: [".png", ".tif", ".tiff", ".geojson"]
  menus:
    napari/file/io_utilities:
      - command: frozenread.open_files
  sample_data:
    - command: frozenread.practice
      key: practice
      display_name: Practice frame (synthetic)
