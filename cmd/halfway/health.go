package main

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/fault"
)

func healthCommand(a *app) *cobra.Command {
	var admin string
	command := &cobra.Command{
		Use:   "health",
		Short: "Exit 0 if the node is ready",
		Long: "Exit 0 if the node is ready. It asks the node of your credentials; with --admin or HALFWAY_ADMIN, " +
			"or without credentials, it asks the admin port and needs no key.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := readEnvironment(command.Flags()); err != nil {
				return err
			}
			const patience = 5 * time.Second
			ctx, cancel := context.WithTimeout(command.Context(), patience)
			defer cancel()
			if err := checkHealth(ctx, a, admin); err != nil {
				return err
			}
			return a.printLine(map[string]bool{"ready": true}, "ready")
		},
	}
	command.Flags().StringVar(&admin, "admin", "", "the node's admin `address`")
	return command
}

func checkHealth(ctx context.Context, a *app, admin string) error {
	if _, err := a.credentials(); admin == "" && err == nil {
		_, err := call[struct{}](ctx, a, http.MethodGet, "/$api/whoami", nil)
		return err
	}
	admin = withHost("127.0.0.1", cmp.Or(admin, defaultAdmin))
	if host, port, err := net.SplitHostPort(admin); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		admin = net.JoinHostPort("localhost", port)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+admin+"/healthz", nil)
	if err != nil {
		return fault.New(fault.Invalid, "--admin %q is not HOST:PORT", admin)
	}
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return fault.New(fault.Unavailable, "no node answers at %s: %w", admin, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fault.New(fault.Unavailable, "the node at %s is not ready", admin)
	}
	return nil
}
