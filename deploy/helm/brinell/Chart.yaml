apiVersion: v2
name: brinell
description: A condition monitor for factory machines, with one StatefulSet for each line
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0" # For the label that gives a pod its index.
