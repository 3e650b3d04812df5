package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
)

// entityCommands are the same verbs for every kind of entity.
type entityCommands struct {
	*app
	kind schema.Kind
}

func entityCommand(a *app, kind schema.Kind, short string) *cobra.Command {
	c := entityCommands{a, kind}
	return parent(string(kind), short, c.create(), c.show(), c.update(), c.list(), c.delete())
}

// onOne returns a command about one entity, and gives run its path.
func (c entityCommands) onOne(verb, short string, run func(ctx context.Context, path string) error) *cobra.Command {
	command := &cobra.Command{
		Use: verb + " PATH", Short: fmt.Sprintf(short, c.kind), Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return run(command.Context(), subscriptionPath(args))
		},
	}
	if c.kind == schema.Subscription {
		command.Use, command.Args = verb+" TOPIC NAME", subscriptionArgs(0)
	}
	return command
}

// subscriptionArgs accepts TOPIC NAME or TOPIC/subscriptions/NAME, and then more arguments.
func subscriptionArgs(more int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 1+more && strings.Contains(strings.ToLower(args[0]), "/subscriptions/") {
			return nil
		}
		return cobra.ExactArgs(2+more)(command, args)
	}
}

func subscriptionPath(args []string) string {
	if len(args) == 2 {
		return schema.SubscriptionPath(strings.Trim(args[0], "/"), args[1])
	}
	return strings.Trim(args[0], "/")
}

// callEntity makes a request about the entity at path, which must be of c's kind.
func callEntity[Out any](ctx context.Context, c entityCommands, method, path string, changes *schema.Settings, query ...string) (out Out, err error) {
	escaped, err := entityURL(path)
	if err != nil {
		return out, err
	}
	address := schema.EntitiesPath + escaped + "?" + strings.Join(append(query, "kind="+string(c.kind)), "&")
	if changes == nil {
		return call[Out](ctx, c.app, method, address, nil)
	}
	return call[Out](ctx, c.app, method, address, changes)
}

func (c entityCommands) settingFlags(command *cobra.Command, settings *schema.Settings, creating bool) {
	defaults := new(admin.Defaults(c.kind)).FieldsOf(c.kind)
	for i, field := range settings.FieldsOf(c.kind) {
		if field.Flag == "" {
			continue
		}
		flag := command.Flags().VarPF(field, field.Flag, "", field.Help)
		if flag.Hidden = field.Fixed && !creating; creating {
			flag.DefValue = defaults[i].String()
		}
		if field.Type() == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

func (c entityCommands) create() *cobra.Command {
	definition := schema.Definition{Kind: c.kind}
	var rule ruleFlags
	command := c.onOne("create", "Create a %s", func(ctx context.Context, path string) error {
		if definition.Path = path; rule.given() {
			definition.Rules = []schema.Rule{rule.named(filter.DefaultRuleName)}
		}
		created, err := call[schema.Entity](ctx, c.app, http.MethodPost, schema.EntitiesPath, definition)
		if err != nil {
			return err
		}
		return c.printLine(created, "Created %s %s.", c.kind, created.Path)
	})
	if c.settingFlags(command, &definition.Settings, true); c.kind == schema.Subscription {
		rule.register(command)
	}
	return command
}

func (c entityCommands) update() *cobra.Command {
	var changes schema.Settings
	command := c.onOne("update", "Change the given settings of a %s", func(ctx context.Context, path string) error {
		if len(changes.Given()) == 0 {
			return fault.New(fault.Invalid, "no setting was given; see: halfway %s update --help", c.kind)
		}
		updated, err := callEntity[schema.Entity](ctx, c, http.MethodPatch, path, &changes)
		if err != nil {
			return err
		}
		return c.printLine(updated, "Updated %s %s.", c.kind, updated.Path)
	})
	c.settingFlags(command, &changes, false)
	return command
}

func (c entityCommands) show() *cobra.Command {
	return c.onOne("show", "Show a %s's settings and counts", func(ctx context.Context, path string) error {
		entity, err := callEntity[schema.Entity](ctx, c, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		return c.print(entity, func(w io.Writer) {
			fmt.Fprintf(w, "%s\t%s\ncreated\t%s\n", c.kind, printable(entity.Path), showTime(entity.Created, ""))
			for _, figure := range entity.Counts.Figures(c.kind) {
				fmt.Fprintf(w, "%s\t%d\n", figure.Label, figure.Value)
			}
			for _, field := range entity.Given() {
				if field.Flag != "" && field.String() != "" {
					fmt.Fprintf(w, "--%s\t%s\n", field.Flag, printable(field.String()))
				}
			}
			for _, rule := range entity.Rules {
				fmt.Fprintf(w, "rule %s\t%s\n", printable(rule.Name), describeRule(rule, "; "))
			}
			if entity.Hub != nil {
				showHub(w, entity.Hub)
			}
		})
	})
}

func (c entityCommands) list() *cobra.Command {
	command := &cobra.Command{
		Use: "list [PATH]", Short: fmt.Sprintf("List the %ss beneath a path, with their counts", c.kind), Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			query := url.Values{"kind": {string(c.kind)}, "under": args}
			entities, err := call[[]schema.Entity](command.Context(), c.app, http.MethodGet, schema.EntitiesPath+"?"+query.Encode(), nil)
			if err != nil {
				return err
			}
			return c.print(entities, func(w io.Writer) {
				fmt.Fprint(w, "PATH")
				for _, figure := range (schema.Counts{}).Figures(c.kind) {
					fmt.Fprint(w, "\t", strings.ToUpper(figure.Label))
				}
				for _, entity := range entities {
					fmt.Fprint(w, "\n", printable(entity.Path))
					for _, figure := range entity.Counts.Figures(c.kind) {
						fmt.Fprint(w, "\t", figure.Value)
					}
				}
				fmt.Fprintln(w)
			})
		},
	}
	if c.kind == schema.Subscription {
		command.Use, command.Short = "list [TOPIC]", "List a topic's subscriptions, with their counts"
	}
	return command
}

func (c entityCommands) delete() *cobra.Command {
	var yes bool
	command := c.onOne("delete", "Delete a %s with its messages", func(ctx context.Context, path string) error {
		entity, err := callEntity[schema.Entity](ctx, c, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		contents := plural(entity.Counts.Messages(), "message")
		if entity.Counts.Subscriptions > 0 {
			contents = plural(entity.Counts.Subscriptions, "subscription") + " and their messages"
		}
		empty := entity.Counts.Messages()+entity.Counts.Subscriptions+entity.Counts.Bytes == 0
		if err := c.confirm(yes || empty, fmt.Sprintf("Delete %s %s with its %s?", c.kind, entity.Path, contents)); err != nil {
			return err
		}
		var condition []string
		if empty && !yes { // nobody has agreed to lose what may arrive meanwhile
			condition = []string{"ifEmpty"}
		}
		if _, err := callEntity[struct{}](ctx, c, http.MethodDelete, path, nil, condition...); err != nil {
			return err
		}
		return c.printLine(map[string]string{"deleted": entity.Path}, "Deleted %s %s.", c.kind, entity.Path)
	})
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}
