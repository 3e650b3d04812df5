package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/halfway/internal/doctor"
)

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Find out why this machine does not connect, or does not go direct",
		Long: "Check each step between this machine and its node: settings, DNS, proxy, TCP, TLS, clock, key, UDP, " +
			"the kind of NAT and the chance of a direct path. Warnings leave the exit status at 0.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			report := doctor.Doctor{Credentials: a.credentials}.Examine(command.Context())
			if err := a.print(report, func(w io.Writer) {
				for _, check := range report.Checks {
					fmt.Fprintf(w, "%s\t%s\t%s\n", check.Name, check.Status, printable(check.Detail))
					if check.Remedy != "" {
						fmt.Fprintf(w, "\t\tRemedy: %s\n", printable(check.Remedy))
					}
				}
			}); err != nil {
				return err
			}
			return report.Err()
		},
	}
}
