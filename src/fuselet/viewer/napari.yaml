name: fuselet
display_name: fuselet
contributions:
  commands:
    - id: fuselet.panel
      title: Stack and fuse
      python_name: fuselet.viewer.panel:Panel
  widgets:
    - command: fuselet.panel
      display_name: Stack and fuse
