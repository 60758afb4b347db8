package project

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/webhook"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/store"
)

// Options are what a program adds to a config. All may be left unset.
type Options struct {
	// Models has the program's own models, by the name that entries give in model_client_cls.
	Models map[string]modellist.Client
	// Store keeps runs and spending; nil means memory. Webhooks, and day, month and total caps, need one.
	Store    toolgate.Store
	Approver toolgate.Approver
	Human    func(context.Context, chat.Question) (string, error)
}

// A Project is a config that is ready to run. It must be closed.
type Project struct {
	Agent *toolgate.Agent
	Chat  *chat.Chat // nil if the config has none
	// Context is the config's, for [toolgate.WithContext].
	Context toolgate.Context

	tools *config.Toolset
}

// Open reads a config and starts what its tools need. The error lists every fault, with its line.
// If the config has a "project" key or an id file, its runs belong to that project, as the command's do.
func Open(ctx context.Context, path string, options Options) (*Project, error) {
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	err = cfg.Register(options.Models)
	if err != nil {
		return nil, err
	}
	if options.Store == nil && cfg.AgentsNeedStore() {
		return nil, errors.New("an agent has a day, month or total cap, which needs a Store; see package store")
	}
	if err := subscribe(ctx, cfg, options.Store); err != nil {
		return nil, err
	}
	identity, err := cfg.StoredProject()
	if err != nil {
		return nil, err
	}
	p := new(Project)
	p.Context, err = cfg.RunContext(nil, nil)
	if err != nil {
		return nil, err
	}
	p.tools, err = cfg.OpenTools(ctx)
	if err != nil {
		return nil, err
	}
	settings := cfg.AgentConfig()
	settings.Store, settings.Approver, settings.Project = options.Store, options.Approver, identity
	p.Agent, err = p.tools.NewAgent(settings)
	if err == nil && len(cfg.Chat) > 0 {
		p.Chat, err = p.tools.NewChat(chat.Config{Store: options.Store, Project: identity, Budgets: settings.Budgets,
			Approver: options.Approver, Human: options.Human})
	}
	if err != nil {
		p.Close() // the faults matter more than a failure to close
		return nil, err
	}
	return p, nil
}

// subscribe has the store queue the events of the config's webhooks, for serve, ui or worker to deliver.
func subscribe(ctx context.Context, cfg *config.Config, given toolgate.Store) error {
	if len(cfg.Webhooks) == 0 {
		return nil
	}
	shared, ok := given.(*store.Store)
	if !ok {
		return errors.New("the config has webhooks, whose events need a Store from store.Open")
	}
	return webhook.Subscribe(ctx, shared, cfg.WebhookEndpoints())
}

// Close ends whatever was started for the tools.
func (p *Project) Close() error { return p.tools.Close() }
