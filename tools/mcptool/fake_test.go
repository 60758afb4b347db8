package mcptool_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

func TestMain(m *testing.M) {
	if name := os.Getenv("FAKE_MCP_SERVER"); name != "" {
		serveFake(name)
		return
	}
	os.Exit(m.Run())
}

const (
	firstPage = `{"nextCursor":"2","tools":[
		{"name":"search","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}},
		{"name":"either","inputSchema":{"type":"object","properties":{"a":{},"b":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]}},
		{"name":"bad_schema","inputSchema":{"type":"object","properties":{"a":{"$ref":"#/nowhere"}}}},
		{"name":"order.get","inputSchema":{"type":"object","properties":{"id":{"type":"integer","maximum":9007199254740993}}}}]}`
	secondPage = `{"tools":[null,{"name":"no_schema","description":5},{"name":"do","inputSchema":{"type":"object"}}]}`
)

// serveFake speaks MCP by hand, so that it can say what an SDK would not.
func serveFake(name string) {
	if name == "crash" {
		fmt.Fprintln(os.Stderr, "no such folder; my key is", os.Getenv("KEY"))
		return
	}
	fmt.Print(os.Getenv("GREETING"))
	for in := bufio.NewReader(os.Stdin); ; {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		request := gjson.Parse(line)
		answer := `"error":{"code":-32601,"message":"no such method"}`
		switch request.Get("method").Str {
		case "initialize":
			answer = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"fake","version":"1"}}`
		case "tools/list":
			answer = fakeList(name, request.Get("params.cursor"))
		case "tools/call":
			fmt.Print(os.Getenv("CHATTER"))
			answer = fakeCall(name, request.Get("params"))
		}
		if id := request.Get("id"); id.Exists() && name != "mute" {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", id.Raw, strings.ReplaceAll(answer, "\n", ""))
		}
	}
}

func fakeList(server string, cursor gjson.Result) string {
	page := firstPage
	if strings.HasPrefix(server, "empty cursor") {
		page = strings.Replace(page, `"nextCursor":"2"`, `"nextCursor":""`, 1)
	}
	switch {
	case !cursor.Exists(), server == "empty cursor, ignored":
		return `"result":` + page
	case server == "empty cursor, refused":
		return `"error":{"code":-32602,"message":"invalid cursor"}`
	}
	return `"result":` + secondPage
}

func fakeCall(server string, params gjson.Result) string {
	arguments := params.Get("arguments")
	text := fmt.Sprint(server, " ran ", params.Get("name"), " with ", arguments.Raw)
	switch arguments.Get("what").Str {
	case "die":
		log, _ := os.OpenFile("deaths", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		log.WriteString("x")
		fmt.Fprintln(os.Stderr, "out of memory")
		os.Exit(1)
	case "hang":
		time.Sleep(time.Hour)
	case "flood":
		text = "x" + strings.Repeat("é", 5<<19)
	case "env":
		text = strings.Join(os.Environ(), " ")
	case "answer":
		return arguments.Get("with").Str
	}
	return fmt.Sprintf(`"result":{"content":[{"type":"text","text":%q}],"structuredContent":%s}`, text, arguments.Raw)
}
