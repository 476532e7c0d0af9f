package main

import (
	"s3-loader/config"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/container"
	"s3-loader/loader/kcl"
)

func (w wiring) inputTuning(endpoint string) awsclient.Tuning {
	tuning := w.tuning(endpoint, w.cfg.Input.MaxRetries)
	tuning.AttemptTimeout = w.cfg.Input.APICallAttemptTimeout
	return tuning
}

func (w wiring) source() *kcl.Source {
	input := w.cfg.Input
	options := kcl.Options{
		StreamName: input.StreamName, MaxRecords: input.RetrievalMode.MaxRecords, IdleTime: input.RetrievalMode.IdleTimeBetweenReads,
		MaxRecordsWhenBehind: input.RetrievalMode.MaxRecordsWhenBehind, WindowBytes: container.ReadWindow(w.cfg.Batching.MaxBytes), Log: w.log,
	}
	if input.RetrievalMode.Type == config.FanOut {
		options.FanOutConsumer = input.AppName
		options.ConsumerARN = input.ConsumerARN
	}
	cloud := w.cloud
	if input.RoleARN != "" {
		cloud = awsclient.WithRole(cloud, input.RoleARN, "input.roleArn")
		options.HasRole = true
	}
	return kcl.New(awsclient.Kinesis(cloud, w.inputTuning(input.CustomEndpoint)), options)
}
