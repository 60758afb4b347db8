// Command coder is a group chat in which a coder, an executor and a critic fix a failing script.
// The script runs in bubblewrap, so it needs Linux, bwrap and python3. It needs no key, since a
// scripted server stands in for Claude; with -live it uses ANTHROPIC_API_KEY.
//
//	go run ./examples/coder
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/toolgatetest"
	"github.com/toolgate/toolgate/tools/code"
)

func converse(ctx context.Context, out io.Writer, model llm.Model, workDir string) error {
	sandbox, err := code.Tool(code.Config{WorkDir: workDir})
	if err != nil {
		return err
	}
	c, err := chat.New(chat.Config{
		Agents: []chat.Agent{
			chat.UserProxy("user", chat.Never),
			{Name: "coder", LLM: toolgate.Config{Model: model, System: "Answer with one whole Python script in a fenced block."}},
			{Name: "executor", Code: sandbox},
			{Name: "critic", LLM: toolgate.Config{Model: model,
				System: "Review the script and its output. Say what to fix, with no code, or approve and end with TERMINATE."}},
		},
		Conversations: []chat.Conversation{{From: "user", MaxTurns: 13,
			Group: &chat.Group{Members: []string{"coder", "executor", "critic"}, Selection: chat.RoundRobin}}},
		Budgets: []spend.Budget{{Run: 50 * spend.Cent}},
	})
	if err != nil {
		return err
	}
	for event, err := range c.Stream(ctx, `Write mean.py, which prints the mean of the numbers in "3,4,8".`) {
		switch {
		case err != nil:
			return err
		case event.Message != nil:
			fmt.Fprintf(out, "%s:\n%s\n\n", event.Message.From, strings.TrimSpace(event.Message.Text))
		case event.Final != nil:
			fmt.Fprintf(out, "%s (%s), %s\n", event.Final.Stop, event.Final.End, event.Final.Cost)
		}
	}
	return nil
}

// standIn plays both models. Each answers what the sandbox really printed.
func standIn(req *toolgatetest.Request) toolgatetest.Reply {
	const script = "```python\n# filename: mean.py\nnumbers = %s\nprint(sum(numbers) / len(numbers))\n```"
	heard, critic := req.Messages[len(req.Messages)-1].Content.Text(), strings.HasPrefix(req.System.Text(), "Review")
	switch failed := strings.Contains(heard, "TypeError"); {
	case critic && failed:
		return toolgatetest.Text("The numbers are still strings. Convert them first.")
	case critic && strings.Contains(heard, "Code output: 5.0"):
		return toolgatetest.Text("The mean is 5.0, which is right. TERMINATE")
	case critic:
		return toolgatetest.Text("That is not the mean.")
	case failed:
		return toolgatetest.Text(fmt.Sprintf(script, `[int(n) for n in "3,4,8".split(",")]`))
	}
	return toolgatetest.Text(fmt.Sprintf(script, `"3,4,8".split(",")`))
}

func run(live bool) error {
	workDir, err := os.MkdirTemp("", "coder-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(workDir)
	if live {
		return converse(context.Background(), os.Stdout, claude.New("claude-sonnet-5-6"), workDir)
	}
	srv, err := toolgatetest.Start()
	if err != nil {
		return err
	}
	defer srv.Close()
	return converse(context.Background(), os.Stdout, srv.Respond(standIn).Model(), workDir)
}

func main() {
	live := flag.Bool("live", false, "ask Claude")
	flag.Parse()
	if err := run(*live); err != nil {
		log.Fatal(err)
	}
}
