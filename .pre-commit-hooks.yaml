- id: unseam
  name: unseam check
  description: Fail when a .tflite model does not meet the gates in `args` or in [tool.unseam].
  entry: unseam check
  language: python
  files: '(?i)\.(tflite|litertlm|task)$'
  require_serial: true # it shares the models out among the cores itself
