load_from:
  - python_module:
      module_name: sim_assets.definitions
      location_name: sim_assets
