- id: lint-scratch
  name: testbay lint-scratch
  description: Find unsafe temporary files in agent skills.
  entry: testbay lint-scratch --force-exclude
  language: rust
  types: [text]
  require_serial: true
