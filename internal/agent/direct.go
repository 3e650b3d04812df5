package agent

func newUpgrader(*Session) Upgrader { return nil }
