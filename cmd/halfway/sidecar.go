package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/sidecar"
)

func agentCommand(a *app) *cobra.Command {
	var config, asService string
	var check bool
	command := &cobra.Command{
		Use:   "agent --config FILE",
		Short: "Run many expose and connect entries from a file",
		Long: "Run the [[expose]] and [[connect]] entries of a TOML file on one control channel. Their keys are named like the " +
			"arguments and flags of those commands. The flags below are the keys above the first entry, and take their place. " +
			"The file is read again on SIGHUP and when it changes; only the entries that changed are touched.",
		Example: "  halfway agent --config agent.toml --check\n" +
			"  halfway agent --config agent.toml --admin 7081",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			file := &agentFile{app: a, flags: command.Flags()}
			if file.path, err = filepath.Abs(config); err != nil {
				return err
			}
			switch {
			case check:
				return checkAgent(file)
			case asService != "":
				return runManaged(command.Context(), a, asService, file.run)
			}
			return file.run(command.Context())
		},
	}
	flags := command.Flags()
	new(agentFlags).add(flags)
	flags.StringVar(&config, "config", "", "the TOML `file` of entries")
	flags.BoolVar(&check, "check", false, "check the file and the credentials, without dialling or binding anything")
	flags.StringVar(&asService, "service", "", "run under Windows's service manager, with this `name`")
	_ = flags.MarkHidden("service")
	_ = command.MarkFlagRequired("config")
	return command
}

func checkAgent(file *agentFile) error {
	config, err := file.load(sidecar.Files{})
	if err != nil {
		return err
	}
	result := struct {
		Config      string `json:"config"`
		Entries     int    `json:"entries"`
		Credentials string `json:"credentials"`
	}{file.path, len(config.Entries), config.Credentials.Source}
	return file.app.printLine(result, "%s is valid. Entries: %d, with %s", file.path, result.Entries, config.Credentials)
}

func (f *agentFile) run(ctx context.Context) error {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	running, err := sidecar.Start(sidecar.Options{Path: f.path, Load: f.load, Notify: f.notify, Log: f.app.logger()})
	if err != nil {
		return err
	}
	defer f.app.publish("agent", running.Report)()
	return running.Run(ctx, hangUp)
}

// agentEvent is an event that only the sidecar prints.
type agentEvent struct {
	event
	Kind  string `json:"kind,omitempty"`
	Error string `json:"error,omitempty"`
	*sidecar.Changes
}

func (f *agentFile) notify(e sidecar.Event) {
	a := f.app
	printed := agentEvent{event{Event: e.Name, Path: e.Path, Address: e.Address}, e.Kind, e.Error, e.Changes}
	switch e.Name {
	case sidecar.Idle:
		_ = a.printLine(printed, "%s has no entries yet; they start when it is saved", f.path)
		return
	case sidecar.Failed:
		a.logger().Warn("an entry is not running; retrying", "kind", e.Kind, "path", e.Path, "error", e.Error)
	case sidecar.Stopped:
		a.logger().Info("an entry has drained", "kind", e.Kind, "path", e.Path)
	case sidecar.Reloaded:
		a.logger().Info("reloaded", "started", e.Changes.Started, "stopped", e.Changes.Stopped, "unchanged", e.Changes.Unchanged)
	case sidecar.ReloadFailed:
		a.logger().Error("not reloaded; the running configuration stays", "error", e.Error)
	}
	if a.json {
		_ = a.print(printed, nil)
	}
}
