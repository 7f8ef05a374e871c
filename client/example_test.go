package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/streams"
)

func Example() {
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}

	verdict, err := c.Verify(context.Background(), streams.Request{Phone: "+447400123456"})
	if err != nil {
		log.Fatal(err) // no verdict, which is not the same as "allow"
	}
	fmt.Println(verdict.Decision, verdict.Status)
	// Output: allow ok
}

func Example_nats() {
	key := os.Getenv("FUSELINE_KEY")
	conn, err := nats.Connect(os.Getenv("NATS_URL"), nats.UserInfo("acme", key), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.New(client.Config{Key: key, NATS: conn})
	if err != nil {
		log.Fatal(err)
	}

	// In the simulator, this number's SIM was swapped an hour ago.
	verdict, err := c.Verify(context.Background(), streams.Request{Phone: "+447400999001", ID: "order-17", Feature: "payout"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(verdict.ID, verdict.Decision, verdict.Findings)
	conn.Close()
	// Output: order-17 deny [sim_swap]
}

func ExampleError() {
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}

	_, err = c.Verify(context.Background(), streams.Request{Phone: "+44 12"})
	if failure, ok := errors.AsType[*client.Error](err); ok && failure.Temporary() {
		fmt.Println("ask again later with the id", failure.ID)
	} else if problem, ok := errors.AsType[*streams.Problem](err); ok {
		fmt.Println(problem.Status, problem.Code, problem.Field)
	}
	// Output: 400 invalid_phone phone
}

func ExampleClient_Submit() {
	ctx := context.Background()
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}

	id, err := c.Submit(ctx, streams.Request{Phone: "07400 123456", Country: "GB"})
	if err != nil {
		log.Fatal(err)
	}
	verdict, err := c.Get(ctx, id)
	for errors.Is(err, client.ErrPending) {
		time.Sleep(50 * time.Millisecond)
		verdict, err = c.Get(ctx, id)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(verdict.Phone, verdict.Decision)
	// Output: +447400123456 allow
}

func ExampleClient_Feedback() {
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(c.Feedback(context.Background(), "order-17", streams.Feedback{Outcome: "fraud"}))
	// Output: <nil>
}

func ExampleClient_Revoke() {
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}

	id, err := c.Revoke(context.Background(), streams.Revocation{
		ID:      "reset-204",
		Subject: &streams.Subject{Format: "email", Email: "user@example.com"},
		Reason:  "password reset",
	})
	fmt.Println(id, err)
	// Output: reset-204 <nil>
}

func ExampleClient_Call() {
	ctx := context.Background()
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}

	id, err := c.Call(ctx, streams.CallRequest{
		Phone:   "+12125550123",
		Message: "Did you just sign in? Press 1 for yes, or 2 to block it.",
		Choices: map[string]string{"1": "confirmed", "2": "blocked"},
	})
	if err != nil {
		log.Fatal(err)
	}
	call, err := c.GetCall(ctx, id)
	for err == nil && call.State != "completed" {
		time.Sleep(100 * time.Millisecond)
		call, err = c.GetCall(ctx, id)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(call.Result)
	// Output: confirmed
}

func ExampleClient_Feed() {
	ctx := context.Background()
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Submit(ctx, streams.Request{Phone: "+447400999001", ID: "order-18"}); err != nil {
		log.Fatal(err)
	}

	var cursor string // a real follower reads this from its own store
	for page, err := range c.Feed(ctx, streams.Feed{After: cursor}) {
		if err != nil {
			log.Fatal(err) // such as cursor_expired: an outage is waited out
		}
		for _, verdict := range page.Verdicts {
			if verdict.ID == "order-18" {
				fmt.Println(verdict.ID, verdict.Revision, verdict.Decision)
				return
			}
		}
		cursor = page.Next // and saves it here, once the verdicts are handled
	}
	// Output: order-18 1 deny
}

func ExampleClient_Search() {
	ctx := context.Background()
	c, err := client.New(client.Config{Key: os.Getenv("FUSELINE_KEY"), URLs: []string{os.Getenv("FUSELINE_URL")}})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Verify(ctx, streams.Request{Phone: "+447400999001", Account: "user-42"}); err != nil {
		log.Fatal(err)
	}

	page, err := c.Search(ctx, streams.Search{Account: "user-42", Decision: "deny", From: "7d"})
	if err != nil {
		log.Fatal(err)
	}
	for _, verdict := range page.Verdicts {
		fmt.Println(verdict.Phone, verdict.Findings)
	}
	fmt.Println(c.Erase(ctx, streams.Erasure{Account: "user-42"}))
	// Output:
	// +447400999001 [sim_swap]
	// 1 <nil>
}
