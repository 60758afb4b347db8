package project_test

import (
	"context"
	"fmt"
	"log"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/project"
	"github.com/toolgate/toolgate/toolgatetest"
)

// The config names a model of the program's own, which here is a scripted one:
//
//	models:
//	  - {model: claude-sonnet-5-6, model_client_cls: Scripted}
//	budget: {run: 0.50}
//	context: {customer: c-17}
func Example() {
	ctx := context.Background()
	server, err := toolgatetest.Start(toolgatetest.Text("Hello."))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	scripted := func(modellist.Entry) (llm.Model, error) { return server.Model(), nil }

	p, err := project.Open(ctx, "testdata/example/toolgate.yaml", project.Options{Models: map[string]modellist.Client{"Scripted": scripted}})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	result, err := p.Agent.Run(ctx, "Hi", toolgate.WithContext(p.Context))
	fmt.Println(p.Context["customer"], result.Text, err)
	// Output: c-17 Hello. <nil>
}
