package cli

type webhookCommands struct{}
