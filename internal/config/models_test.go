package config_test

import (
	"strings"
	"testing"
)

func TestCheckNamesTheKeyThatAModelRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"\nthinking: false":                     "2:1: the model claude-sonnet-5-6 cannot have thinking turned off",
		"\nthinking: 2000":                      "2:1: the model claude-sonnet-5-6 takes no fixed budget",
		"\nrequest: {temperature: 0}":           "2:1: the model claude-sonnet-5-6 does not take temperature",
		"\nrequest: {tool_choice: {type: any}}": "2:1: the model claude-sonnet-5-6 does not take a forced tool_choice",
		"\nmax_tokens: 200000":                  "2:1: the model claude-sonnet-5-6 writes at most 128000",

		"model: claude-haiku-4-5\ncompaction: 60000":                                                       "2:1: the model claude-haiku-4-5 has no compaction",
		"model: claude-opus-4-6\nthinking: 2000\nfallback_models: claude-opus-5-6":                         "2:1: the model claude-opus-5-6 takes no fixed budget",
		"agents: [{name: a, thinking: false}, {name: b}]\nchat: {from: b, to: a}":                          "cannot have thinking turned off",
		"models: {model: m, base_url: 'http://127.0.0.1:1'}\nrequest: {inference_geo: us}":                 `the model m: the field "inference_geo" cannot be set`,
		"\nmodels: {model: claude-opus-5-6, api_type: anthropic, request: {top_k: 5}}":                     "2:1: the model claude-opus-5-6 does not take top_k",
		"thinking: 2000\nmodels: {model: claude-opus-5-6, api_type: anthropic, request: {thinking: null}}": "",
		"model: claude-opus-4-6\nthinking: 2000":                                                           "",
		"model: claude-haiku-4-5\nrequest: {temperature: 0}":                                               "",
		"models: {model: m, base_url: 'http://127.0.0.1:1'}\nrequest: {top_p: 0.5}":                        "",
	} {
		_, _, err := open(t, text)
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}
