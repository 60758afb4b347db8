package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/tidwall/gjson"
)

type block struct {
	id, name string // of a call
	data     []byte // the text or the input
	result   string
}

type event struct {
	kind, id, name, text, input, stop string
}

func readStream(r io.Reader, onText func(string), onCall func(*block)) (blocks []*block, stop string, err error) {
	lines := bufio.NewScanner(r)
	var current *block
	ended := false
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !ok {
			continue
		}
		if !gjson.ValidBytes(data) {
			return nil, "", errors.New("invalid event")
		}
		var e event
		switch e.read(gjson.Parse(string(data))); e.kind {
		case "content_block_start":
			current = &block{id: e.id, name: e.name}
			blocks = append(blocks, current)
		case "content_block_delta":
			current.data = append(append(current.data, e.text...), e.input...)
			onText(e.text)
		case "content_block_stop":
			if current.id != "" {
				onCall(current)
			}
		case "message_delta":
			stop = e.stop
		case "message_stop":
			ended = true
		}
	}
	if !ended {
		return nil, "", cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
	}
	return blocks, stop, nil
}

// read takes what the loop needs from an event, in one pass.
func (e *event) read(object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "type":
			e.kind = cmp.Or(e.kind, value.Str) // the event's own comes first
		case "content_block", "delta":
			e.read(value)
		case "id":
			e.id = value.Str
		case "name":
			e.name = value.Str
		case "text":
			e.text = value.Str
		case "partial_json":
			e.input = value.Str
		case "stop_reason":
			e.stop = value.Str
		}
		return true
	})
}
