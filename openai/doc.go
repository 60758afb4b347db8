// Package openai is the model for OpenAI's Chat Completions API and the servers that copy it.
//
//	hosted := openai.New("gpt-4o", openai.Config{}) // reads OPENAI_API_KEY and OPENAI_BASE_URL
//	local := openai.New("llama3.3", openai.Config{BaseURL: "http://localhost:11434/v1"})
//	agent, err := toolgate.NewAgent(toolgate.Config{Model: local, Prices: spend.Prices{"llama3.3": {}}})
//
// The built-in prices are only Claude's, so give the model a price under the name that [New] was given.
// Package modellist makes such models from a file. To answer OpenAI's clients with Claude, see package
// gateway.
//
// # What is sent
//
//   - The fields tool_choice, stop_sequences and output_config.format are translated. Fields that are
//     not named here, such as temperature and reasoning_effort, are sent as they are.
//   - What only tunes Claude is left out: thinking blocks, strict, the rest of output_config, and the
//     fields thinking, cache_control, container, context_management, compaction, fallbacks and speed.
//   - Claude's server tools and PDFs by URL are errors, as are the fields inference_geo, mcp_servers,
//     n, max_completion_tokens and stream_options.
//   - GPT-5.6 and later are sent a reasoning_effort of none beside tools, since Chat Completions takes
//     no other there.
//   - The reasoning of DeepSeek, Gemini and OpenRouter is kept in the run, and goes back only to the
//     model that made it.
//   - A call's id is replaced if it is missing, invalid, too long or already used. A tool's name of
//     over 64 characters is shortened for the server, and restored in its calls.
package openai
