"""What does treating a unit do to it, and to its neighbours? (Hudgens and Halloran 2008)"""
