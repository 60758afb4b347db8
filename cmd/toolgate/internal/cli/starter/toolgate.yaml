model: claude-sonnet-5-6
system: You are a careful assistant. Use the tools for all arithmetic.

# In US dollars. A request that could pass a cap is never sent.
budget: {run: 0.50, day: 5}

tools:
  - ape: calculator.ape

  # Any program can be a tool: it reads the input as JSON on stdin, and prints the result.
  # - name: note
  #   description: Add a note to the log.
  #   input_schema: {type: object, required: [text], properties: {text: {type: string}}}
  #   command: [tee, -a, notes.jsonl]
  #   approve: true
