package config

import (
	"github.com/toolgate/toolgate/internal/textfile"
)

// A Script is the content of a file for "toolgate mock".
type Script struct {
	source

	Replies []ScriptedReply `yaml:"replies"`
}

// A ScriptedReply is what the scripted model answers to a message that contains When.
type ScriptedReply struct {
	source

	When  string `yaml:"when"`
	Say   string `yaml:"say"`
	Call  string `yaml:"call"`
	Input Object `yaml:"input"`
}

func (r *ScriptedReply) validate() Faults {
	switch {
	case r.has("input") && r.Call == "":
		return Faults{r.at("input").faultf("an input needs call, the name of the tool")}
	case r.Say == "" && r.Call == "":
		return Faults{r.start.faultf("a reply needs say, call or both")}
	}
	return nil
}

// LoadScript reads a script. The error is [Faults].
func LoadScript(path string) (*Script, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, Faults{unreadable(path, err)}
	}
	script, d := &Script{}, &decoder{file: path, isData: true}
	d.document(text, script)
	if len(d.faults) > 0 {
		return nil, new(Config).report(d.faults)
	}
	if len(script.Replies) == 0 {
		return nil, Faults{Position{File: path}.faultf("there are no replies; list them under replies")}
	}
	return script, nil
}
