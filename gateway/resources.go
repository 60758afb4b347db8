package gateway

import (
	"context"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// All keys share one account with the API, which would let any of them use a container or a file
// whose id it had learned. So an id that the API gave to one key is refused to all others. An id that
// the gateway has never seen, such as that of a file which the operator uploaded, is open to all.

// checkResources refuses a request that names another key's container or file.
func (x *exchange) checkResources(ctx context.Context) *failure {
	if len(x.request.resources) == 0 {
		return nil
	}
	id, err := x.gateway.keys.GrantedToAnother(ctx, x.key.Name, x.request.resources)
	if err != nil {
		return unavailable(err)
	}
	if id != "" {
		return refusal(http.StatusForbidden, "resource_not_allowed", "this key may not use the container or file %.100q", id)
	}
	return nil
}

// grantResources records the containers and files that a reply gives the key. The reply may be nil.
func (x *exchange) grantResources(ctx context.Context, reply *llm.Reply) error {
	if reply == nil {
		return nil
	}
	var ids []string
	if id := containerID(reply); id != "" {
		ids = append(ids, id)
	}
	for _, block := range reply.Content {
		if kind := block.Type(); kind != "text" && kind != "thinking" {
			ids = appendFileIDs(ids, rawjson.Value(block), maxBlockDepth)
		}
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(x.request.resources, id) })
	if len(ids) == 0 {
		return nil
	}
	return x.gateway.keys.Grant(context.WithoutCancel(ctx), x.key.Name, ids)
}

func containerID(reply *llm.Reply) string { return rawjson.Value(reply.Container).Get("id").Text() }

// maxBlockDepth is deeper than the API looks for a file in any block.
const maxBlockDepth = 12

// appendFileIDs adds the value of each member "file_id", outside the input of a call.
func appendFileIDs(ids []string, value rawjson.Value, depth int) []string {
	if depth == 0 {
		return ids
	}
	for element := range value.Elements() {
		ids = appendFileIDs(ids, element, depth-1)
	}
	for name, member := range value.Members() {
		if string(name) == "file_id" && member.IsString() {
			ids = append(ids, member.Text())
		} else if string(name) != "input" {
			ids = appendFileIDs(ids, member, depth-1)
		}
	}
	return ids
}
