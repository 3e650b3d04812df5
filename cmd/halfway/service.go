package main

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/kardianos/service"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/sidecar"
)

// serviceFlags say which service is meant, and how it runs.
type serviceFlags struct {
	suffix  string
	perUser bool
	runAs   string
}

func (f *serviceFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.suffix, "name", "", "call the service halfway-agent-`NAME`, to have several")
	flags.BoolVar(&f.perUser, "user", false, "a service of this user's, not the system's (not on Windows)")
}

func (f *serviceFlags) name() string {
	return strings.TrimSuffix("halfway-agent-"+strings.ToLower(f.suffix), "-")
}

// open returns the service that runs this program with args.
func (f *serviceFlags) open(args ...string) (service.Service, error) {
	if _, err := names.ParseNamespace(f.name()); err != nil {
		return nil, fault.New(fault.Invalid, "%.80q cannot name a service; use letters, digits and inner hyphens", f.suffix)
	}
	switch {
	case f.perUser && f.runAs != "":
		return nil, fault.New(fault.Invalid, "a --user service runs as you; leave out --run-as")
	case runtime.GOOS == "windows" && (f.perUser || f.runAs != ""):
		return nil, fault.New(fault.Invalid, "on Windows the service runs as LocalSystem; leave out --user and --run-as, and change its account in Services")
	case runtime.GOOS != "windows" && !f.perUser && os.Geteuid() != 0:
		return nil, fault.New(fault.NotAllowed, "a system service needs root; use sudo, or pass --user")
	}
	config, err := f.definition(args)
	if err != nil {
		return nil, err
	}
	return service.New(nil, config)
}

func serviceCommand(a *app) *cobra.Command {
	var flags serviceFlags
	var config string
	install := &cobra.Command{
		Use:     "install --config FILE",
		Short:   "Start the agent now and at every boot",
		Example: "  sudo halfway service install --config /etc/halfway/agent.toml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			file := &agentFile{app: a, flags: command.Flags()}
			if file.path, err = filepath.Abs(config); err != nil {
				return err
			}
			return flags.install(file)
		},
	}
	flags.add(install.Flags())
	install.Flags().StringVar(&config, "config", "", "the agent's TOML `file`")
	install.Flags().StringVar(&flags.runAs, "run-as", "", "run the system service as this `user` (default: the owner of the file)")
	_ = install.MarkFlagRequired("config")

	uninstall := &cobra.Command{
		Use:   "uninstall",
		Short: "Stop the agent and remove its service; its files stay",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return flags.uninstall(a) },
	}
	flags.add(uninstall.Flags())
	return parent("service", "Run the agent under systemd, launchd or Windows's service manager", install, uninstall)
}

type serviceResult struct {
	Service   string `json:"service"`
	Installed bool   `json:"installed"`
}

func (f *serviceFlags) install(file *agentFile) error {
	config, err := file.load(sidecar.Files{})
	if err != nil {
		return err
	}
	if f.runAs == "" && !f.perUser {
		// Whoever can edit the file chooses what the agent reads and serves, so it gets no more rights than they have.
		if f.runAs, err = ownerUnlessRoot(file.path); err != nil {
			return fault.New(fault.Invalid, "cannot tell who owns %s: %w; name a user with --run-as", file.path, err)
		}
	}
	if _, err := user.Lookup(f.runAs); f.runAs != "" && err != nil {
		return fault.New(fault.Invalid, "--run-as: %w; create the user first", err)
	}
	args := []string{"agent", "--config", file.path}
	if file.top.credentials == "" {
		// A service has none of this shell's variables, and only its own user's logins.
		profile, saved := strings.CutPrefix(config.Credentials.Source, "profile ")
		if !saved || f.runAs != "" || runtime.GOOS == "windows" {
			return fault.New(fault.Invalid, "the service would not see the %s; save an invite in a file, "+
				`and name it at the top of %s: credentials = "FILE"`, config.Credentials, file.path)
		}
		args = append(args, "--profile", profile)
	}
	if namespace := file.app.namespace; namespace != "" {
		args = append(args, "--namespace", namespace)
	}
	if ca := os.Getenv("HALFWAY_CA"); ca != "" && file.top.ca == "" {
		if ca, err = filepath.Abs(ca); err != nil {
			return err
		}
		args = append(args, "--ca", ca)
	}
	managed, err := f.open(args...)
	if err != nil {
		return err
	}
	if _, err := managed.Status(); err == nil {
		return fault.New(fault.Conflict, "%s is installed already, and follows changes to its file; to replace it, run `halfway service uninstall` first", f.name())
	}
	if err := managed.Install(); err != nil {
		return fault.New(fault.Internal, "cannot install %s: %w; `halfway service uninstall` removes what is there", f.name(), err)
	}
	if err := managed.Start(); err != nil {
		return fault.New(fault.Internal, "%s is installed, but did not start: %w", f.name(), err)
	}
	return file.app.printLine(serviceResult{f.name(), true}, "Installed and started %s. See what it is doing with: halfway status", f.name())
}

func (f *serviceFlags) uninstall(a *app) error {
	managed, err := f.open()
	if err != nil {
		return err
	}
	state, unknown := managed.Status()
	if err := managed.Stop(); err != nil && state == service.StatusRunning {
		return fault.New(fault.Internal, "cannot stop %s: %w", f.name(), err)
	}
	switch err := managed.Uninstall(); {
	case err != nil && errors.Is(unknown, service.ErrNotInstalled):
		return fault.New(fault.NotFound, "%s is not installed; pass the --name and --user that it was installed with", f.name())
	case err != nil:
		return fault.New(fault.Internal, "cannot remove %s: %w", f.name(), err)
	}
	return a.printLine(serviceResult{f.name(), false}, "Stopped and removed %s", f.name())
}
