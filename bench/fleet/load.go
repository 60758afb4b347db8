package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

const modelName = "claude-sonnet-5-6"

var serial atomic.Int64

func (f *fleet) tool() string {
	if f.refunds {
		return "refund"
	}
	return "lookup"
}

// answer is the model. It calls the tool with an order that no call has had.
func (f *fleet) answer(w http.ResponseWriter, r *http.Request) {
	io.Copy(io.Discard, r.Body)
	time.Sleep(f.modelTime)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"id":"msg_%[1]d","type":"message","role":"assistant","model":%[2]q,"usage":{"input_tokens":500,"output_tokens":20},`+
		`"content":[{"type":"tool_use","id":"toolu_%016[3]x%[1]d","name":%[4]q,"input":{"id":"A%[1]d"}}],"stop_reason":"tool_use"}`,
		serial.Add(1), modelName, rand.Uint64(), f.tool())
}

// load has every client send requests until a time. It returns the latencies of those that end between from and then.
func (f *fleet) load(from, until time.Time) []time.Duration {
	latencies, errs := make([][]time.Duration, f.clients), make([]error, f.clients)
	var clients sync.WaitGroup
	for i := range f.clients {
		clients.Go(func() {
			time.Sleep(f.modelTime * time.Duration(i) / time.Duration(f.clients)) // or they would move as one
			var messages string
			for n := 0; time.Now().Before(until) && errs[i] == nil; n++ {
				if n%*turns == 0 {
					messages = fmt.Sprintf(`{"role":"user","content":"Please see to ticket %d."}`, serial.Add(1))
				}
				began := time.Now()
				messages, errs[i] = f.takeTurn(f.urls[(i+n)%len(f.urls)], messages)
				if ended := time.Now(); ended.After(from) && ended.Before(until) {
					latencies[i] = append(latencies[i], ended.Sub(began))
				}
			}
		})
	}
	clients.Wait()
	check(errors.Join(errs...))
	return slices.Concat(latencies...)
}

var toolResult = strings.Repeat(`a \"row\" of data, `, 25)

// takeTurn returns the messages with the reply and its call's result.
func (f *fleet) takeTurn(url, messages string) (string, error) {
	body := fmt.Sprintf(`{"model":%q,"max_tokens":512,"messages":[%s],"tools":[{"name":%q,"description":"Acts on an order.",`+
		`"input_schema":{"type":"object","required":["id"],"properties":{"id":{"type":"string"}}}}]}`, modelName, messages, f.tool())
	request := must(http.NewRequest(http.MethodPost, url+"/v1/messages", strings.NewReader(body)))
	request.Header = http.Header{"X-Api-Key": {f.key}, "Content-Type": {"application/json"}, "Anthropic-Version": {"2023-06-01"}}
	response, err := f.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	call := gjson.GetBytes(reply, "content.0")
	if err != nil || response.StatusCode != http.StatusOK || call.Get("name").Str != f.tool() || bytes.Contains(reply, []byte(`"attempts"`)) {
		return "", errors.Join(err, fmt.Errorf("the answer was not the model's first call: %s", reply))
	}
	return fmt.Sprintf(`%s,{"role":"assistant","content":[%s]},{"role":"user","content":[{"type":"tool_result","tool_use_id":%s,"content":"%s"}]}`,
		messages, call.Raw, call.Get("id").Raw, toolResult), nil
}
