# Uses the tools that './dev build' installs. clang-tidy is slow, so it is left to './dev lint'.
repos:
  - repo: local
    hooks:
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        types_or: [c, c++]
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^python/mx/
        pass_filenames: false
