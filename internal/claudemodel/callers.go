package claudemodel

// Callers are the values that a tool's allowed_callers may have.
var Callers = []string{"direct", "code_execution_20250825", "code_execution_20260120", "code_execution_20260521"}
