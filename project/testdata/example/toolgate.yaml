# The config of the package's example.
models:
  - {model: claude-sonnet-5-6, model_client_cls: Scripted}
budget: {run: 0.50}
context: {customer: c-17}
