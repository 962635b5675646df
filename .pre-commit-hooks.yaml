- id: lint-scratch
  name: testbay lint-scratch
  description: Find unsafe temporary files in agent skills.
  entry: testbay lint-scratch --force-exclude
  language: rust
  types: [text]
  require_serial: true
- id: lint
  name: testbay lint
  description: Find what will break an agent skill on someone else's machine.
  # A removed or renamed file breaks the pages that name it, so every file is read.
  entry: testbay lint --force-exclude
  language: rust
  pass_filenames: false
  always_run: true
# These two use the testbay on PATH, such as the wheel's, and so need no Rust.
- id: lint-scratch-system
  name: testbay lint-scratch
  description: Find unsafe temporary files in agent skills, with the installed testbay.
  entry: testbay lint-scratch --force-exclude
  language: system
  types: [text]
  require_serial: true
- id: lint-system
  name: testbay lint
  description: Find what will break an agent skill on someone else's machine, with the installed testbay.
  entry: testbay lint --force-exclude
  language: system
  pass_filenames: false
  always_run: true
