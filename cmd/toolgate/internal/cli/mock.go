package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/toolgatetest"
)

func (a *app) mockCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "mock FILE",
		Short: "Serve a scripted stand-in for Claude, for work without a key",
		Long: `Serve a scripted stand-in for Claude's Messages API, for tutorials and tests. It takes any key.

FILE lists replies. A request gets the first one whose "when" occurs in the latest message, which
is what the user wrote or what the tools returned. A reply with no "when" answers any message.

  replies:
    - {when: kettle, say: Let me look., call: get_order, input: {order_id: A-1}}
    - {say: It is on its way.}

Requests that the real API is documented to refuse are refused.`,
		Example: "  toolgate mock model.yaml &\n  ANTHROPIC_BASE_URL=http://127.0.0.1:8790 ANTHROPIC_API_KEY=none toolgate run \"Where is my kettle?\"",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			script, err := config.LoadScript(args[0])
			if err != nil {
				return err
			}
			return a.mock(cmd.Context(), script, address)
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8790", "listen on this `ADDRESS`; port 0 takes any that is free")
	return cmd
}

func (a *app) mock(ctx context.Context, script *config.Script, address string) error {
	model, err := toolgatetest.Start()
	if err != nil {
		return err
	}
	defer model.Close() // each fault that it would list has gone to its client
	model.Respond(func(request *toolgatetest.Request) toolgatetest.Reply { return scriptedReply(script, request) })
	target, err := url.Parse(model.URL)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	// The scripted server chooses its own port and key, so requests are passed on to it.
	server := &http.Server{Handler: &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("X-Api-Key", model.Key)
	}}}
	context.AfterFunc(ctx, func() { server.Close() })
	a.stdout.line(plain("listening on http://" + listener.Addr().String()))
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func scriptedReply(script *config.Script, request *toolgatetest.Request) (reply toolgatetest.Reply) {
	var texts []string
	last := len(request.Messages) - 1
	for last > 0 && request.Messages[last].Role == llm.System { // Claude Code ends its requests with one
		last--
	}
	for _, block := range request.Messages[last].Content {
		texts = append(texts, block.Text())
	}
	message := strings.Join(texts, "\n")
	for _, scripted := range script.Replies {
		if !strings.Contains(message, scripted.When) {
			continue
		}
		if scripted.Say != "" {
			reply = reply.Text(scripted.Say)
		}
		if scripted.Call != "" {
			reply = reply.Call(scripted.Call, cmp.Or(string(scripted.Input), "{}"))
		}
		return reply
	}
	return toolgatetest.HTTPError(http.StatusBadRequest, fmt.Sprintf("the script has no reply to %.300q", message))
}
