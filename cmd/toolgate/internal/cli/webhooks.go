package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/webhook"
)

// sendWebhooks delivers the config's webhooks until the command ends.
func (a *app) sendWebhooks(ctx context.Context, cfg *config.Config) (*webhook.Sender, error) {
	store, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	sender := webhook.NewSender(store, slog.Default())
	a.onExit(sender.Close)
	return sender, configureWebhooks(ctx, sender, cfg)
}

// sendWatchedWebhooks is sendWebhooks for a config that may change, with no signal to say so.
func (a *app) sendWatchedWebhooks(ctx context.Context, watcher *configWatcher) error {
	cfg := watcher.config()
	sender, err := a.sendWebhooks(ctx, cfg)
	if err != nil {
		return err
	}
	go func() {
		var warned *config.Config
		for retry.Sleep(ctx, time.Second) == nil {
			latest := watcher.config()
			if latest == cfg {
				continue
			}
			if err := configureWebhooks(ctx, sender, latest); err == nil {
				cfg = latest
			} else if warned != latest {
				warned = latest
				a.warn("the old webhooks still apply: " + err.Error())
			}
		}
	}()
	return nil
}

func configureWebhooks(ctx context.Context, sender *webhook.Sender, cfg *config.Config) error {
	settings, err := cfg.WebhookConfig()
	if err != nil {
		return err
	}
	return sender.Configure(ctx, settings)
}
