package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/node"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/textfile"
)

const (
	defaultAdmin        = "127.0.0.1:7080"
	defaultDrainTimeout = 10 * time.Second
)

func drainTimeoutFlag(flags *pflag.FlagSet, target *time.Duration) {
	durationVar(flags, target, "drain-timeout", defaultDrainTimeout, "how long work in hand may take after SIGTERM")
}

func serveCommand(a *app) *cobra.Command {
	var config node.Config
	var rootKeyFile string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long:  "Run a node. Each flag also reads HALFWAY_<FLAG>, such as HALFWAY_LISTEN.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if err := readEnvironment(command.Flags()); err != nil {
				return err
			}
			if config.OperatorSecret, err = readOperatorSecret(rootKeyFile); err != nil {
				return err
			}
			for i, address := range config.Listen {
				config.Listen[i] = withHost("", address)
			}
			config.Admin = withHost("127.0.0.1", config.Admin)
			config.Version, config.Log = programVersion(), a.logger()
			return serve(command.Context(), a, config)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&config.Listen, "listen", []string{":7443"}, "the `address` for every protocol; repeatable")
	flags.StringSliceVar(&config.Hosts, "host", []string{"localhost"}, "the `NAME[:PORT]` that clients dial; repeatable")
	flags.StringVar(&config.Admin, "admin", defaultAdmin, "the `address` of the console, /healthz and /metrics")
	flags.StringVar(&config.DataDir, "data", credentials.DefaultDataDir(), "the `folder` for the store, ca.pem and connection-string")
	flags.StringVar(&config.StoreURL, "store", "", "a postgres:// `URL` in place of the embedded store; nodes that share it form a cluster")
	flags.StringVar(&config.Advertise, "advertise", "", "the `address` at which other nodes reach this one (default: the listening address)")
	flags.Var((*prefixes)(&config.AllowPlaintext), "allow-plaintext", "who may skip TLS, besides loopback; repeatable")
	flags.Var((*prefixes)(&config.TrustedProxies), "trusted-proxies", "whose forwarded addresses are believed; repeatable")
	flags.StringVar(&rootKeyFile, "root-key-file", "", "a `file` that holds the operator's secret")
	flags.StringVar(&config.ApplyFile, "apply", "", "a `file` of entities to create before the node is ready")
	drainTimeoutFlag(flags, &config.DrainTimeout)
	publicFlags(flags, &config.Public)
	certificateFlags(flags, &config.TLS)
	watchFlags(flags, &config.Watch)
	return command
}

// readOperatorSecret takes a bare secret, or a connection string that has one.
func readOperatorSecret(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return "", fault.New(fault.Invalid, "--root-key-file: %w", err)
	}
	if connection, err := sas.ParseConnection(text); err == nil {
		text = connection.Secret
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", fault.New(fault.Invalid, "--root-key-file: %s holds no secret; make one with: openssl rand -base64 32", path)
	}
	return text, nil
}

func serve(ctx context.Context, a *app, config node.Config) error {
	n, err := node.Start(ctx, config)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer n.Shutdown()
	ready := event{Event: "ready", Address: n.Address(), Host: n.Host(), Admin: n.AdminAddress()}
	if err := a.print(ready, func(w io.Writer) { printWelcome(w, n, config, isTerminal(a.stdout)) }); err != nil {
		return err
	}
	<-ctx.Done()
	config.Log.Info("shutting down")
	return nil
}

func printWelcome(w io.Writer, n *node.Node, config node.Config, toTerminal bool) {
	fmt.Fprintf(w, "Halfway is ready at https://%s\n\n", n.Host())
	fmt.Fprintf(w, "  Console\thttp://%s (`halfway console` signs you in)\n", n.AdminAddress())
	fmt.Fprintf(w, "  Operator's key\t%s\n\n", filepath.Join(config.DataDir, credentials.ConnectionStringFile))
	if config.DataDir != credentials.DefaultDataDir() {
		fmt.Fprintf(w, "On this machine, first:\n\n  export HALFWAY_DATA=%s\n\n", config.DataDir)
	}
	if onlyLocal(n.Host()) {
		fmt.Fprint(w, onlyLocalNote, "\n\n")
	}
	if invite := n.Invite(); toTerminal && invite != "" {
		fmt.Fprintf(w, "On other machines, first (this invite may listen and send):\n\n  halfway login %s\n\n", invite)
	} else {
		fmt.Fprint(w, "To get an invite for `halfway login` on other machines:\n\n  halfway key create NAME --rights listen,send --path /\n\n")
	}
	fmt.Fprint(w, "Then:\n\n  halfway expose office/db 5432\t# beside the service\n  halfway connect office/db 15432\t# beside its consumer\n\n")
}
