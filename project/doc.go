// Package project gives a Go program the agent and the chat of a toolgate.yaml.
//
//	p, err := project.Open(ctx, "toolgate.yaml", project.Options{Store: db})
//	defer p.Close()
//	result, err := p.Agent.Run(ctx, "Refund order A-17.", toolgate.WithContext(p.Context))
//
// The config's context is not applied by itself: pass it to each run, as above, with your own values
// added. [Options] adds what a file cannot hold, such as a model of your own or an approver.
// docs/config.md lists the keys. Open reads the project's id, but never writes the file that holds it.
package project
