name: gputex
display_name: gputex
contributions:
  commands:
    - id: gputex.paint
      title: Paint and segment
      python_name: gputex.painting.window:PaintWidget
  widgets:
    - command: gputex.paint
      display_name: Paint and segment
