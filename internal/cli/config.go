package cli

type configCommands struct{}
