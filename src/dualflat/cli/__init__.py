"""The command: arguments, messages and the report. It holds no mathematics."""
