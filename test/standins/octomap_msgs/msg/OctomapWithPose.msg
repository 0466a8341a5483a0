Octomap octomap
