package cli

type breakerCommands struct{}
