repos:
  - repo: local
    hooks:
      - id: lint-scratch
        name: lint the skills
        entry: cargo xtask lint-scratch --force-exclude
        language: system
        files: ^(fixtures/)?skills/
        require_serial: true
