package llm

// Usage is what one request consumed, in the Messages API's form.
type Usage struct {
	Tokens
	OutputDetails OutputDetails `json:"output_tokens_details,omitzero"`
	ServerToolUse ServerToolUse `json:"server_tool_use,omitzero"`
	ServiceTier   string        `json:"service_tier,omitempty"`
	Speed         string        `json:"speed,omitempty"`
	InferenceGeo  string        `json:"inference_geo,omitempty"`

	// Iterations, when present, is the whole bill: the totals leave out compaction and advisors.
	Iterations []Iteration `json:"iterations,omitempty"`

	// The API sends neither of these. A [Model] sets them from what it knows of the exchange.

	// Regional means that a cloud's regional endpoint answered, which costs more than its global one.
	Regional bool `json:"regional_endpoint,omitzero"`
	// NoModelCall means that the API answered without calling the model, as it does when running code
	// calls a tool. Without it, counts that are all zero are taken for a server that did not count.
	NoModelCall bool `json:"-"`
}

// OutputDetails says what part of the output was spent on what. It does not change the price.
type OutputDetails struct {
	Thinking int64 `json:"thinking_tokens"`
}

// Tokens counts tokens by the rate that they are billed at.
type Tokens struct {
	Input      int64 `json:"input_tokens"` // neither read from the cache nor written to it
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"` // both lifetimes

	// CacheWriteSplit may sum to less than CacheWrite: a stream sends it only in its first event.
	CacheWriteSplit CacheWriteSplit `json:"cache_creation,omitzero"`
}

// Prompt returns the length of the prompt, cached or not.
func (t Tokens) Prompt() int64 { return t.Input + t.CacheRead + t.CacheWrite }

// Add counts more tokens.
func (t *Tokens) Add(more Tokens) {
	t.Input += more.Input
	t.Output += more.Output
	t.CacheRead += more.CacheRead
	t.CacheWrite += more.CacheWrite
	t.CacheWriteSplit.FiveMinutes += more.CacheWriteSplit.FiveMinutes
	t.CacheWriteSplit.OneHour += more.CacheWriteSplit.OneHour
}

// CacheWriteSplit divides cache writes by how long they last.
type CacheWriteSplit struct {
	FiveMinutes int64 `json:"ephemeral_5m_input_tokens"`
	OneHour     int64 `json:"ephemeral_1h_input_tokens"`
}

// ServerToolUse counts the calls of tools that the API ran itself.
type ServerToolUse struct {
	WebSearches int64 `json:"web_search_requests"`
	WebFetches  int64 `json:"web_fetch_requests"`
}

// An Iteration is one of several model calls that the API made for a single request.
type Iteration struct {
	Type  string `json:"type"`
	Model string `json:"model,omitempty"` // empty means the reply's model
	Tokens
}
