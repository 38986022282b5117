apiVersion: v2
name: jagfeed
description: Servers that hold ragged tensor datasets and feed them to trainers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
