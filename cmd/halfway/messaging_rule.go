package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
)

func describeRule(rule schema.Rule, beforeAction string) string {
	text := "everything"
	switch {
	case rule.Filter != nil:
		text = *rule.Filter
	case rule.MatchNone:
		text = "nothing"
	case rule.Correlation != nil:
		fields, _ := json.Marshal(rule.Correlation) // it was just decoded
		text = string(fields)
	}
	if text = printable(text); rule.Action != nil {
		text += beforeAction + printable(*rule.Action)
	}
	return text
}

func ruleCommand(a *app) *cobra.Command {
	return parent("rule", "Manage the rules by which a subscription chooses and changes messages",
		ruleCreateCommand(a), ruleShowCommand(a), ruleUpdateCommand(a), ruleListCommand(a), ruleDeleteCommand(a), ruleTryCommand(a))
}

// onRule returns a command about one rule, and gives run the URL of its subscription's rules.
func onRule(verb, short string, run func(ctx context.Context, rules, name string) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " TOPIC SUBSCRIPTION NAME", Short: short, Args: subscriptionArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			last := len(args) - 1
			escaped, err := entityURL(subscriptionPath(args[:last]))
			if err != nil {
				return err
			}
			return run(command.Context(), schema.RulesPath+escaped, args[last])
		},
	}
}

func oneRule(rules, name string) string { return rules + "?name=" + url.QueryEscape(name) }

func ruleCreateCommand(a *app) *cobra.Command {
	var flags ruleFlags
	command := onRule("create", "Add a rule to a subscription", func(ctx context.Context, rules, name string) error {
		rule, err := call[schema.Rule](ctx, a, http.MethodPost, rules, flags.named(name))
		if err != nil {
			return err
		}
		first, err := call[schema.Rule](ctx, a, http.MethodGet, oneRule(rules, filter.DefaultRuleName), nil)
		if err == nil && !a.json && first.Name != rule.Name && first.Filter == nil && first.Correlation == nil && !first.MatchNone {
			fmt.Fprintf(a.stderr, "The rule '%s' still takes every message; remove it with: halfway rule delete\n", first.Name)
		}
		return a.printLine(rule, "Created rule %s.", rule.Name)
	})
	flags.register(command)
	return command
}

func ruleUpdateCommand(a *app) *cobra.Command {
	var flags ruleFlags
	command := onRule("update", "Change a rule's filter, its action or both", func(ctx context.Context, rules, name string) error {
		if !flags.given() {
			return fault.New(fault.Invalid, "nothing to change; give a filter, or --action, which may be empty")
		}
		old, err := call[schema.Rule](ctx, a, http.MethodGet, oneRule(rules, name), nil)
		if err != nil {
			return err
		}
		rule := flags.named(old.Name)
		if !flags.hasFilter() {
			rule.Filter, rule.Parameters, rule.Correlation, rule.MatchNone = old.Filter, old.Parameters, old.Correlation, old.MatchNone
		} else if flags.action == nil {
			rule.Action, rule.ActionParameters = old.Action, old.ActionParameters
		}
		if rule, err = call[schema.Rule](ctx, a, http.MethodPut, rules, rule); err != nil {
			return err
		}
		return a.printLine(rule, "Updated rule %s.", rule.Name)
	})
	flags.register(command)
	return command
}

func ruleTable(rules ...schema.Rule) func(io.Writer) {
	return func(w io.Writer) {
		fmt.Fprintln(w, "NAME\tFILTER\tACTION")
		for _, rule := range rules {
			fmt.Fprintf(w, "%s\t%s\n", printable(rule.Name), describeRule(rule, "\t"))
		}
	}
}

func ruleShowCommand(a *app) *cobra.Command {
	return onRule("show", "Show a rule", func(ctx context.Context, rules, name string) error {
		rule, err := call[schema.Rule](ctx, a, http.MethodGet, oneRule(rules, name), nil)
		if err != nil {
			return err
		}
		return a.print(rule, ruleTable(rule))
	})
}

func ruleListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "list TOPIC SUBSCRIPTION", Short: "List a subscription's rules", Args: subscriptionArgs(0),
		RunE: func(command *cobra.Command, args []string) error {
			escaped, err := entityURL(subscriptionPath(args))
			if err != nil {
				return err
			}
			rules, err := call[[]schema.Rule](command.Context(), a, http.MethodGet, schema.RulesPath+escaped, nil)
			if err != nil {
				return err
			}
			return a.print(rules, ruleTable(rules...))
		},
	}
}

func ruleDeleteCommand(a *app) *cobra.Command {
	return onRule("delete", "Remove a rule", func(ctx context.Context, rules, name string) error {
		if _, err := call[struct{}](ctx, a, http.MethodDelete, oneRule(rules, name), nil); err != nil {
			return err
		}
		return a.printLine(map[string]string{"deleted": name}, "Deleted rule %s.", name)
	})
}

func ruleTryCommand(a *app) *cobra.Command {
	var rule ruleFlags
	var sample messageFlags
	command := &cobra.Command{
		Use: "try", Short: "Try a filter and an action on a made-up message, without a node", Args: cobra.NoArgs,
		Example: `  halfway rule try --filter "colour = 'red' AND size > 3" -p colour=red -p size=5`,
		RunE: func(*cobra.Command, []string) error {
			result, err := schema.Trial{Rule: rule.named("trial"), Message: sample.message()}.Run()
			if err != nil {
				return err
			}
			return a.print(result, func(w io.Writer) {
				fmt.Fprintf(w, "matches\t%t\n", result.Matches)
				if result.Error != "" {
					fmt.Fprintf(w, "fails\t%s\n", printable(result.Error))
				}
				if result.Message != nil {
					changed, _ := json.Marshal(result.Message) // its types cannot fail
					fmt.Fprintf(w, "becomes\t%s\n", printable(string(changed)))
				}
			})
		},
	}
	rule.register(command)
	sample.register(command)
	return command
}
