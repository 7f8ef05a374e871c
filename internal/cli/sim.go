package cli

type simCommands struct{}
