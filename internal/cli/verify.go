package cli

type verifyCommands struct{}
